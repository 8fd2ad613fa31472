"""What mail clients and providers call their special folders, in the languages we know of.

A name is matched whole, without regard to case, accents, spaces or punctuation. Words that people
also choose for folders of good mail, such as "Newsletters" or "Werbung", are left out.
"""

from arcfilter.stores.entry import Role

NAMES = {
    Role.SPAM: """
        Junk, Spam, Junk E-mail, Junk Mail, Bulk, Bulk Mail, Spam Mail, Spambox, Junkbox,
        Caught Spam, Probably Spam, Spamverdacht, Unerwünscht, Unerwünschte E-Mails,
        Courrier indésirable, Courriers indésirables, Indésirable, Indésirables,
        Éléments indésirables, Pourriel, Pourriels, Correo no deseado, No deseado, No deseados,
        Correo basura, Correu brossa, Posta indesiderata, Indesiderata, Lixo Eletrônico,
        Lixo Electrónico, E-mail de Lixo, Ongewenste e-mail, Ongewenst, Ongewenste berichten,
        Skräppost, Skräp, Søppelpost, Uønsket e-post, Uønsket mail, Uønsket post, Uønsket,
        Roskaposti, Ruslpóstur, Wiadomości-śmieci, Niechciane, Nevyžádaná pošta, Nevyžádaná,
        Nevyžiadaná pošta, Levélszemét, Kéretlen, E-mail nedorit, Nesolicitate, Neželjena pošta,
        Bezvrijedna e-pošta, Rämpspost, Mēstules, Brukalas, Önemsiz E-posta, Gereksiz E-posta,
        Gereksiz, İstenmeyen, Ανεπιθύμητα, Ανεπιθύμητη αλληλογραφία, Спам, Нежелательная почта,
        Небажана пошта, Нежелана поща, דואר זבל, ספאם, البريد العشوائي, غير مرغوب فيه, هرزنامه,
        स्पैम, อีเมลขยะ, จดหมายขยะ, สแปม, Thư rác, Email Sampah, 迷惑メール, 迷惑, スパム, 垃圾邮件,
        垃圾郵件, 垃圾信件, 스팸, 스팸함, 스팸메일함, 스팸편지함, 정크 메일
    """,
    Role.TRASH: """
        Trash, Bin, Deleted, Deleted Items, Deleted Messages, Deleted Mail, Wastebasket,
        Recycle Bin, Expunged, Papierkorb, Gelöscht, Gelöschte Elemente, Gelöschte Objekte,
        Gelöschte Nachrichten, Mülleimer, Corbeille, Éléments supprimés, Messages supprimés,
        Papelera, Elementos eliminados, Eliminados, Paperera, Cestino, Posta eliminata, Lixeira,
        Lixo, Reciclagem, Itens Excluídos, Itens Eliminados, Prullenbak, Prullenmand,
        Verwijderde items, Papperskorg, Papperskorgen, Borttaget, Borttagna objekt, Papirkurv,
        Slettet post, Slettede elementer, Roskakori, Poistetut, Kosz, Elementy usunięte, Koš,
        Odstraněná pošta, Odstránené položky, Kuka, Törölt elemek, Coș de gunoi, Elemente șterse,
        Smeće, Smeti, Izbrisane stavke, Prügikast, Miskaste, Šiukšlinė, Çöp, Çöp Kutusu,
        Silinmiş Öğeler, Κάδος απορριμμάτων, Απορρίμματα, Διαγραμμένα, Корзина, Удаленные, Кошик,
        Видалені, Кошче, Изтрити, אשפה, פריטים שנמחקו, المهملات, العناصر المحذوفة, سطل زباله,
        ट्रैश, ถังขยะ, Thùng rác, Sampah, ゴミ箱, ごみ箱, 削除済みアイテム, 已删除, 已删除邮件,
        废纸篓, 垃圾箱, 垃圾桶, 刪除的郵件, 휴지통, 지운 편지함
    """,
    Role.DRAFTS: """
        Drafts, Draft, Postponed, Entwürfe, Entwurf, Brouillons, Brouillon, Borradores, Borrador,
        Esborranys, Bozze, Rascunhos, Concepten, Utkast, Kladder, Kladd, Luonnokset, Szkice,
        Wersje robocze, Kopie robocze, Robocze, Koncepty, Rozepsané, Piszkozatok, Ciorne, Schițe,
        Skice, Osnutki, Mustandid, Melnraksti, Juodraščiai, Taslaklar, Πρόχειρα, Черновики,
        Чернетки, Чернови, טיוטות, المسودات, پیش‌نویس‌ها, ड्राफ़्ट, ร่างจดหมาย, แบบร่าง, Thư nháp,
        Draf, 下書き, 草稿, 草稿箱, 임시보관함
    """,
    Role.SENT: """
        Sent, Sent Items, Sent Messages, Sent Mail, Gesendet, Gesendete Elemente,
        Gesendete Objekte, Gesendete Nachrichten, Envoyés, Éléments envoyés, Messages envoyés,
        Enviados, Enviado, Enviadas, Elementos enviados, Itens Enviados, Enviats, Posta inviata,
        Inviata, Inviati, Verzonden, Verzonden items, Verzonden berichten, Skickat, Skickade,
        Sendt, Sendt post, Sendte elementer, Lähetetyt, Wysłane, Elementy wysłane, Odeslané,
        Odeslaná pošta, Odoslané, Odoslaná pošta, Elküldött elemek, Elküldött, Trimise,
        Elemente trimise, Poslano, Poslane stavke, Saadetud, Nosūtītie, Išsiųsti,
        Gönderilmiş Öğeler,
        Gönderilenler, Gönderilmiş Postalar, Απεσταλμένα, Отправленные, Надіслані, Відправлені,
        Изпратени, פריטים שנשלחו, דואר יוצא, العناصر المرسلة, البريد المرسل, ارسال شده, भेजे गए,
        ส่งแล้ว, Đã gửi, Terkirim, 送信済み, 送信済みアイテム, 送信済みメール, 送信済みトレイ,
        已发送, 已发送邮件, 已发邮件, 寄件備份, 보낸편지함
    """,
    # Not received mail, not this account's own, or not yet judged by anyone.
    Role.IGNORED: """
        Templates, Outbox, Unsent Messages, Notes, Chat, Chats, Calendar, Contacts, Tasks, Journal,
        Sync Issues, Conversation History, RSS Feeds, Shared, Shared Folders, Public,
        Public Folders, Other Users, Virtual, Quarantine, Infected Items, Phishing,
        Vorlagen, Postausgang, Notizen,
        Quarantäne, Modèles, Boîte d'envoi, Plantillas, Bandeja de salida, Notas, Modelli,
        Posta in uscita, Caixa de saída, Sjablonen, Postvak UIT, Notities, Utkorg, Udbakke, Utboks,
        Skrzynka nadawcza, Шаблоны, Исходящие, Заметки, 送信トレイ, テンプレート, 发件箱, 寄件匣
    """,
}

# Special only at the top of an account. Deeper down, as in "Work/Notes", they are people's own.
EVERYDAY = """
    Notes, Notizen, Notas, Notities, Заметки, Chat, Chats, Calendar, Contacts, Tasks, Journal,
    Shared, Public, Virtual
"""

# Where people put the good mail that they have rescued, often right below Junk.
RESCUED = """
    Ham, Learn Ham, Train Ham, Not Spam, Non Spam, No Spam, Not Junk, Non Junk, False Positive,
    False Positives, Kein Spam
"""

# Words that people and programs add to such a name, as in "Old Junk" or "sent-mail-jan-2024".
QUALIFIERS = """
    old archive archived backup copy folder my learn learned train training report reports reported
    missed is as confirmed suspected possible probable likely maybe
    jan feb mar apr may jun jul aug sep oct nov dec
"""
